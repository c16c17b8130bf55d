# Planck 2018 half-mission spectra of T and E at 100, 143 and 217 GHz (ESA and the Planck
# Collaboration, computed by the Simons Observatory's PSpipe).
#   cobaya-smica download planck-pr3 -o data/planck_pr3
#   cobaya-smica run planck_pr3_ttteee.yaml --data-dir data/planck_pr3

label: SMICA on Planck 2018 TT+TE+EE

data:
  fields: [T, E]
  # Each frequency has its own masks. The l ranges are those of Planck's own likelihood.
  # `fsky_pol` is what the scatter of the noise in BB, EB and BE gives.
  channels:
    - {name: "100", frequency: 100, fsky: 0.59, fsky_pol: 0.61, lmax: 1197}
    - {name: "143", frequency: 143, fsky: 0.51, fsky_pol: 0.43}
    - {name: "217", frequency: 217, fsky: 0.40, fsky_pol: 0.37}
  pairs:
    - {channels: ["143", "143"], lmax: 1997}
  tables:
    spectra: pr3_P{channel1}{split1}xP{channel2}{split2}.csv
    splits: [hm1, hm2]
    # The tables still hold a beam for each pair of channels, and the pixel window.
    beams: beam_likelihood_{channel1}hm1x{channel2}hm2.dat
    nside: 2048

bins: {lmin: 30, lmax: 2505, width: 15}

# These spectra lack Planck's correction for the beams' leakage of T into E. The default model fits
# it in each channel, and carries what the channels share into the errors.
model:
  beams: auto
  # The tables' one beam serves T and E, though the maps of T also have unpolarised bolometers.
  responses:
    - {type: beams, name: pol_beam, fields: E, width: 0.01}

cobaya: cobaya/planck_ttteee.yaml
reference: planck2018_ttteee
