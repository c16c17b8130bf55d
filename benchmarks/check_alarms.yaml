# The skies of check_alarms.py that have T, E and B.

seeds: 200
fields: [T, E, B]
simulation: {frequencies: [100, 143, 217], fsky: 0.5}
bins: {lmin: 30, lmax: 2010, width: 60}

skies:
  clean: {sky: polarised}
  beam: {sky: polarised, detectors: {"143": {beam_error: 0.01}}}
  leakage: {sky: polarised, detectors: {"100": {leakage: [0.003, 0.01]}}}
  common_leakage: {sky: polarised, detectors: {"*": {leakage: [0.003, 0.01]}}}
  angle: {sky: polarised, detectors: {"217": {angle: 1.0}}}
