# Planck 2018 half-mission spectra at 100, 143 and 217 GHz (ESA and the Planck Collaboration,
# computed by the Simons Observatory's PSpipe), with foregrounds sampled beside the cosmology.
#   cobaya-smica download planck-pr3 -o data/planck_pr3
#   cobaya-smica run planck_pr3_joint.yaml --data-dir data/planck_pr3

label: joint SMICA

data:
  # Each frequency has its own mask. The l ranges are those of Planck's own likelihood.
  channels:
    - {name: "100", frequency: 100, fsky: 0.59, lmax: 1197}
    - {name: "143", frequency: 143, fsky: 0.51}
    - {name: "217", frequency: 217, fsky: 0.40}
  pairs:
    - {channels: ["143", "143"], lmax: 1997}
  tables:
    spectra: pr3_P{channel1}{split1}xP{channel2}{split2}.csv
    splits: [hm1, hm2]
    column: TT
    # The tables still hold a beam for each pair of channels, and the pixel window.
    beams: beam_likelihood_{channel1}hm1x{channel2}hm2.dat
    nside: 2048

bins: {lmin: 30, lmax: 2505, width: 15}

# Dust is faint in these masks. Were its SED free, it could take the CMB's place in the chain.
model:
  components:
    - cmb
    - {type: source, name: dust, sed: modified_blackbody, free: [beta], pivot: "217"}
    - {type: matrix, name: ps, like: point_sources, mean: 1}
    - {type: matrix, name: cib, like: cib, index: -1.3}
  calibration: 0.02
  priors: {dust_beta: [1.6, 0.1]}

cobaya: cobaya/planck_tt_joint.yaml
reference: planck2018_tt
