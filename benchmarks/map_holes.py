"""The change in purified BB when the holes of point sources are filled, over BB itself.

The sky is a lensed CMB with no noise, seen through a 30′ beam in 15′ CAR pixels. For comparison, the
holes are also filled from their neighbours, as narrow gaps are.

python benchmarks/map_holes.py [SKIES]
"""

import sys
import tempfile
from pathlib import Path

from common import np, smica

from cobaya_smica.maps.car import Car
from cobaya_smica.maps.gaps import fill_gaps
from cobaya_smica.maps.grid_array import OnGrid
from cobaya_smica.maps.masks import mask_on
from cobaya_smica.simulation.emissions import coherent
from cobaya_smica.simulation.instruments import Detector
from cobaya_smica.simulation.sky_maps import View, draw_maps
from cobaya_smica.sky.fiducial import fiducial

GRID, BINS = Car.covering(15, (-60, -10), (-50, 50)), smica.Bins.from_edges([30, 100, 200, 300])
EDGE, SHARE = smica.Mask(apodise=10, taper="smooth"), 0.01


def bb(maps, *masks):
    channel = smica.MapChannel("a", 93, [OnGrid(maps, GRID)], fwhm=30)
    survey = smica.Survey([channel], mask=[EDGE, *masks], fields="B")
    return smica.map_spectra(survey, BINS).dl[:, 0, 0]


def changes(maps, radius, path, rng):
    """With the holes filled as the CMB would be, and from their neighbours."""
    count = int(4 * SHARE / np.radians(radius) ** 2)
    places = rng.uniform(0, 360, count), np.degrees(np.arcsin(rng.uniform(-1, 1, count)))
    np.savetxt(path, np.transpose(places), header="lon lat")
    holes = smica.Mask(catalogue=path, radius=radius, fill=True)
    kept = mask_on(GRID, holes)
    smooth = np.where(kept, maps, np.nan)
    for values in smooth:
        fill_gaps(values, np.flatnonzero(kept == 0), kept, GRID)
    return np.array([bb(maps, holes), bb(smooth)]) / bb(maps) - 1


def main(skies=4):
    rng, radii = np.random.default_rng(0), (0.3, 0.6)
    cmb = coherent(np.ones(1), {name: fiducial(name, GRID.lmax) for name in ("EE", "BB")})
    options = {"splits": 1, "rng": rng, "fields": "B"}
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(int(skies)):
            ((maps,),) = draw_maps([cmb], [Detector("a", 93, 30, 1e-3)], [View(GRID)], **options)
            found.append([changes(maps, r, Path(folder, "sources.txt"), rng) for r in radii])
    print(f"holes on {SHARE:.0%} of the sky: radius | filling | change at l from", *BINS.lmin)
    for radius, rows in zip(radii, np.mean(found, axis=0), strict=True):
        for name, row in zip(("as the CMB", "from neighbours"), rows, strict=True):
            print(f"{radius}° | {name} |", ", ".join(f"{x:+.1%}" for x in row))


if __name__ == "__main__":
    main(*sys.argv[1:])
