# The five-channel analysis of Umiltà et al. (2019), on half of the sky, with the file names of the
# Planck Legacy Archive. It has been run only on simulated files of these names and headers.
#   cobaya-smica run planck2015.yaml --data-dir FOLDER_OF_THE_FILES

label: SMICA on Planck 2015

data:
  channels:
    - name: "100"
      frequency: 100
      maps: [HFI_SkyMap_100_2048_R2.02_halfmission-1.fits, HFI_SkyMap_100_2048_R2.02_halfmission-2.fits]
      beam: {file: HFI_RIMO_Beams-100pc_R2.00.fits, extension: BEAMWF_100X100}
    - name: "143"
      frequency: 143
      maps: [HFI_SkyMap_143_2048_R2.02_halfmission-1.fits, HFI_SkyMap_143_2048_R2.02_halfmission-2.fits]
      beam: {file: HFI_RIMO_Beams-100pc_R2.00.fits, extension: BEAMWF_143X143}
    - name: "217"
      frequency: 217
      maps: [HFI_SkyMap_217_2048_R2.02_halfmission-1.fits, HFI_SkyMap_217_2048_R2.02_halfmission-2.fits]
      beam: {file: HFI_RIMO_Beams-100pc_R2.00.fits, extension: BEAMWF_217X217}
    - name: "353"
      frequency: 353
      maps: [HFI_SkyMap_353_2048_R2.02_halfmission-1.fits, HFI_SkyMap_353_2048_R2.02_halfmission-2.fits]
      beam: {file: HFI_RIMO_Beams-100pc_R2.00.fits, extension: BEAMWF_353X353}
    - name: "545"
      frequency: 545
      maps: [HFI_SkyMap_545_2048_R2.02_halfmission-1.fits, HFI_SkyMap_545_2048_R2.02_halfmission-2.fits]
      beam: {file: HFI_RIMO_Beams-100pc_R2.00.fits, extension: BEAMWF_545X545}
      conversion: 58.04  # MJy/sr per K_CMB
  # Their appendix A. For their other masks, use GAL040 and 0.45, or GAL070 and 0.75.
  mask:
    - {file: HFI_Mask_GalPlane-apo0_2048_R2.00.fits, column: GAL060, smooth: 3, keep: 0.65, apodise: 4}
    - {file: HFI_Mask_PointSrc_2048_R2.00.fits, column: [F100, F143, F217, F353, F545], apodise: 1}

bins: {lmin: 100, lmax: 2500, width: 15}

# The default model fits the gains too. For the paper's own model, use
#   model: {preset: umilta2019, calibration: 0.02, calibration_lmax: 700}

cobaya: cobaya/planck_tt.yaml
