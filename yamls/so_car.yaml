# A survey like that of the Simons Observatory's small telescopes, from CAR maps to r.
#   cobaya-smica simulate so_car.yaml -o so_maps
#   cobaya-smica run so_maps/analysis.yaml
# The first writes each split's Q and U, the hits and the mask, as pixell reads them. The analysis
# file that it leaves beside them is the one to copy for real maps.

label: simulated SO-like survey

data:
  fields: B
  simulation:
    sky: polarised
    instrument: so_sat
    # The depth grows towards the ecliptic poles. For a real pattern, give `hits` in its place.
    detectors: {"*": {depth: 5}}
    weighting: inverse_variance
    car: {resolution: 20, dec: [-70, -15], ra: [-50, 80]}
    mask: {latitude: 20, apodise: 8, taper: smooth}
    cosmology: {r: 0.01}

bins: {lmin: 30, lmax: 300, width: 10}

cobaya: cobaya/tensor.yaml
