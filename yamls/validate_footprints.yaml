# Planck's channels as Galactic HEALPix maps, with three from the ground on an equatorial CAR patch.
# The patch is 10% of the sky, and Planck's mask keeps about half of it.
#   cobaya-smica campaign validate_footprints.yaml

seeds: 100
simulation:
  instrument:
    - {name: "100", frequency: 100, fwhm: 9.66, noise: 77.4}
    - {name: "143", frequency: 143, fwhm: 7.22, noise: 33.0}
    - {name: "217", frequency: 217, fwhm: 4.90, noise: 46.8}
    - {name: "353", frequency: 353, fwhm: 4.92, noise: 153.6}
    - {name: g93, frequency: 93, fwhm: 2.2, noise: 8, knee: 300}
    - {name: g145, frequency: 145, fwhm: 1.4, noise: 10, knee: 400}
    - {name: g225, frequency: 225, fwhm: 1.0, noise: 22, knee: 500}
  nside: 256
  fsky: 0.6
  footprints:
    - detectors: [g93, g145, g225]
      car: {resolution: 15, dec: [-60, -5], ra: [40, 135]}
      mask: {apodise: 3, taper: smooth}
skies:
  set1: {sky: set1}
bins: {lmin: 40, lmax: 500, width: 20}
