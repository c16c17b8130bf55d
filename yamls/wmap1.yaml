# The eight-detector analysis of Patanchon et al. (2005), on their map set I, with the file names
# of NASA's LAMBDA archive. It has been run only on simulated files of these names and headers.
#   cobaya-smica run wmap1.yaml --data-dir FOLDER_OF_THE_FILES

data:
  channels:
    - name: Q1
      frequency: 40.7
      maps: [wmap_q1_cleanimap_yr1_v1.fits]
      beam: map_q1_ampl_bl_yr1_v1.txt
    - name: Q2
      frequency: 40.7
      maps: [wmap_q2_cleanimap_yr1_v1.fits]
      beam: map_q2_ampl_bl_yr1_v1.txt
    - name: V1
      frequency: 60.8
      maps: [wmap_v1_cleanimap_yr1_v1.fits]
      beam: map_v1_ampl_bl_yr1_v1.txt
    - name: V2
      frequency: 60.8
      maps: [wmap_v2_cleanimap_yr1_v1.fits]
      beam: map_v2_ampl_bl_yr1_v1.txt
    - name: W1
      frequency: 93.5
      maps: [wmap_w1_cleanimap_yr1_v1.fits]
      beam: map_w1_ampl_bl_yr1_v1.txt
    - name: W2
      frequency: 93.5
      maps: [wmap_w2_cleanimap_yr1_v1.fits]
      beam: map_w2_ampl_bl_yr1_v1.txt
    - name: W3
      frequency: 93.5
      maps: [wmap_w3_cleanimap_yr1_v1.fits]
      beam: map_w3_ampl_bl_yr1_v1.txt
    - name: W4
      frequency: 93.5
      maps: [wmap_w4_cleanimap_yr1_v1.fits]
      beam: map_w4_ampl_bl_yr1_v1.txt
  # These files keep the mask in the column of hit counts. For map set II, add `latitude: 40`.
  mask: {file: map_kp2_mask_yr1_v1.fits, column: N_OBS, apodise: 0.5, taper: cosine}

bins:
  edges: [2, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 120, 140, 160, 180, 200, 220, 240, 260, 280,
          300, 325, 350, 375, 400, 450, 500, 550, 600, 650, 700]

model: patanchon2005

mismatch: {draws: 100, subsets: [[Q1, Q2, V1, V2], [W1, W2, W3, W4]]}
