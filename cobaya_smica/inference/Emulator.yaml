# A file from `cobaya-smica emulate`. By default, the shipped one: ΛCDM, r and
# Alens, with CAMB's defaults, up to l = 9000.
file: null
# Arguments of CAMB, as for the camb theory. Each must agree with the training,
# but lmax is free, and so is lens_potential_accuracy from 1 to 15.
extra_args: null
# Set from the file, so that a chain cannot be resumed with another one.
fingerprint: null
# The other options of the camb theory. An emulator can follow only these values.
path: null
ignore_obsolete: false
external_primordial_pk: false
use_non_linear_ratio: false
renames:
  omegabh2: ombh2
  omegach2: omch2
  omegal: omega_de
  omegak: omk
  yhe: YHe
  yheused: YHe
  YpBBN: Y_p
# A point for which CAMB has no solution has no likelihood. Any other error stops the run.
stop_at_error: true
# Evaluations per second
speed: 20000
