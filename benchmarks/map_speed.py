"""Maps to spectra, beside NaMaster, pspy and the bare transforms; and their agreement.

It needs NaMaster (conda-forge's `namaster`), pspy, and a Galactic HEALPix mask such as one of
Planck's. Times are CPU times: set OMP_NUM_THREADS=1 to compare single threads.

python benchmarks/map_speed.py MASK.fits [temperature | polarisation | memory] [NSIDE LMAX]
python benchmarks/map_speed.py MASK.fits [car_temperature | car_polarisation | car_memory] [ARCMIN LMAX [DEC DEC]]
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import combinations_with_replacement
from pathlib import Path

from common import best_time, np, smica

from cobaya_smica._util.progress import Reporter
from cobaya_smica.io.beams import gaussian_beam
from cobaya_smica.maps import harmonics, pixels
from cobaya_smica.maps.car import Car
from cobaya_smica.maps.healpix import Healpix
from cobaya_smica.maps.map_file import write_file
from cobaya_smica.maps.masks import mask_on
from cobaya_smica.maps.transforms import Transforms
from cobaya_smica.simulation import emissions, sky_maps
from cobaya_smica.simulation.instruments import PLANCK_HFI
from cobaya_smica.sky.fiducial import fiducial

import healpy  # isort: skip

# By job: the fields, the number of channels, the nside or arcmin, and lmax
JOBS = {
    "temperature": ("T", 5, 1024, 2500),
    "polarisation": ("TEB", 4, 512, 1000),
    "memory": ("T", 5, 2048, 2500),
    "car_temperature": ("T", 5, 2, 2500),
    "car_polarisation": ("TEB", 4, 4, 1000),
    "car_memory": ("TEB", 5, 2, 5000),
}

cpu_time = partial(best_time, clock=time.process_time)


class Maps:
    """Two splits of some detectors, and a mask, in a folder. HEALPix maps are NESTED."""

    def __init__(self, folder, grid, fields, count):
        self.folder, self.grid, self.fields = Path(folder), grid, fields
        self.car, self.mask = isinstance(grid, Car), self.folder / "mask.fits"
        ground = {"fwhm": 60 * np.degrees(grid.pixel), "noise_pol": None} if self.car else {}
        self.detectors = [replace(d, **ground) for d in PLANCK_HFI[:count]]

    def paths(self, detector):
        return [self.folder / f"{detector.name}_{split}.fits" for split in (0, 1)]

    def write(self):
        grid, count = self.grid, len(self.detectors)
        lmax, rng = min(grid.lmax, 3072), np.random.default_rng(0)
        cmb = emissions.coherent(
            np.ones(count), {x: fiducial(x, lmax) for x in ("TT", "TE", "EE", "BB")}
        )
        views = [sky_maps.View(grid)] * count
        drawn = sky_maps.draw_maps(
            [cmb], self.detectors, views, splits=2, rng=rng, fields=self.fields
        )
        for detector, splits in zip(self.detectors, drawn, strict=True):
            for path, maps in zip(self.paths(detector), splits, strict=True):
                units = ["uK_CMB"] * len(maps)
                if self.car:
                    columns = {f"{x}_STOKES": m for x, m in zip("IQU", maps, strict=False)}
                    write_file(path, grid, columns, units=units)
                else:
                    options = {"nest": True, "dtype": np.float32, "fits_IDL": False}
                    healpy.write_map(
                        path, list(map(pixels.to_nested, maps)), column_units=units, **options
                    )

    def write_mask(self, source, **options):
        weights = mask_on(self.grid, smica.Mask(file=source, frame="galactic", **options))
        write_file(self.mask, self.grid, {"MASK": weights}, units=[""])

    def survey(self, **options):
        channels = [
            smica.MapChannel(d.name, d.frequency, self.paths(d), fwhm=d.fwhm)
            for d in self.detectors
        ]
        return smica.Survey(channels, mask=self.mask, fields=self.fields, **options)

    def ours(self, bins, **options):
        pixels.ring_index.cache_clear()  # as in a new process
        return smica.map_spectra(self.survey(**options), bins)

    def transfer(self, detector, lmax, spin):
        """The peers leave a CAR map's pixel window in."""
        beam = gaussian_beam(detector.fwhm, lmax, spin)
        return beam if self.car else beam * self.grid.window(lmax, spin)

    def read(self, path):
        """``[plane, ...]`` as the peers' users read it, and NaMaster's options for it."""
        if not self.car:
            return np.atleast_2d(healpy.read_map(path, field=None)), {}
        from pixell import enmap

        image = enmap.read_map(str(path))
        return np.asarray(image, float).reshape(-1, *self.grid.shape), {"wcs": image.wcs}


def namaster(maps, edges, purify):
    """``[cell, map, map]`` by spectrum, with one coupling matrix that takes each pair's beams."""
    import pymaster as nmt

    ((mask,), options), detectors, fields = maps.read(maps.mask), maps.detectors, maps.fields
    lmax, ell = edges[-1], np.arange(edges[-1])
    cell, skipped = np.searchsorted(edges, ell, side="right") - 1, np.sum(edges < 2)
    factor = np.maximum(ell, 1) * (np.maximum(ell, 1) + 1) / (2 * np.pi)
    spins = [0] * ("T" in fields) + [2] * ("E" in fields)
    options |= {
        "n_iter": 0,
        "n_iter_mask": 3 * (purify and not maps.car),
        "lmax": lmax - 1,
        "lite": True,
    }
    options |= {"lmax_mask": lmax - 1 if purify else maps.grid.lmax - 1}
    made = {spin: [] for spin in spins}
    for path in (path for d in detectors for path in maps.paths(d)):
        planes = maps.read(path)[0]
        for spin in spins:
            own = planes[-2:] if spin else planes[:1]
            made[spin].append(nmt.NmtField(mask, own, purify_b=purify and spin > 0, **options))
    count, spectra = 2 * len(detectors), {}
    for s, t in combinations_with_replacement(spins, 2):
        first = skipped * (t > 0)  # polarisation starts at l = 2
        bands = np.maximum(cell - first, -1)
        bins = nmt.NmtBin(bpws=bands, ells=ell, lmax=lmax - 1, weights=2 * ell + 1.0, f_ell=factor)
        space = nmt.NmtWorkspace.from_fields(made[s][0], made[t][0], bins)
        names = {(0, 0): ["TT"], (0, 2): ["TE", "TB"], (2, 2): ["EE", "EB", "BE", "BB"]}[s, t]
        result = np.full((len(names), len(edges) - 1, count, count), np.nan)
        for a, b in np.ndindex(len(detectors), len(detectors)):
            if s == t and a > b:
                continue
            space.update_beams(*(maps.transfer(detectors[c], lmax, x) for c, x in ((a, s), (b, t))))
            for i, j in ((2 * a + x, 2 * b + y) for x in (0, 1) for y in (0, 1)):
                if s != t or i <= j:
                    result[:, first:, i, j] = space.decouple_cell(
                        nmt.compute_coupled_cell(made[s][i], made[t][j])
                    )
        spectra |= dict(zip(names, result, strict=True))
    return spectra


def pspy(maps, edges):
    """Every spectrum, with one binned coupling matrix. Its bins weigh multipoles unlike ours."""
    from pspy import so_map, so_mcm, so_spectra, sph_tools

    edges = edges[edges < maps.grid.lmax // 2]  # its limit
    lmax, table = int(edges[-1]), str(maps.folder / "bins.txt")
    low, high = edges[edges >= 2][:-1], edges[edges >= 2][1:] - 1
    np.savetxt(table, np.c_[low, high, (low + high) / 2])
    window, beam = so_map.read_map(str(maps.mask)), maps.transfer(maps.detectors[0], lmax + 2, 0)
    names, couple = None, so_mcm.mcm_and_bbl_spin0
    if maps.fields != "T":
        names = ["TT", "TE", "TB", "ET", "BT", "EE", "EB", "BE", "BB"]
        window, beam, couple = (window, window), (beam, beam), so_mcm.mcm_and_bbl_spin0and2
    inverse = couple(window, table, lmax, niter=0, bl1=beam)[0]
    files = (so_map.read_map(str(path)) for d in maps.detectors for path in maps.paths(d))
    alms = [sph_tools.get_alms(one, window, 0, lmax) for one in files]
    return [
        so_spectra.bin_spectra(
            *so_spectra.get_spectra(a, b, spectra=names), table, lmax, "Dl", names, inverse
        )
        for a, b in combinations_with_replacement(alms, 2)
    ]


def differences(spectra, theirs, cells):
    """The largest difference in each spectrum, in its σ."""
    count, fields = 2 * len(spectra.channels), spectra.fields
    autos = np.einsum("qii->qi", spectra.dl)
    modes = (spectra.bins.modes * spectra.fsky[0])[:, None, None]
    sigma = np.sqrt((autos[:, :, None] * autos[:, None, :] + spectra.dl**2) / modes)
    worst = {}
    for name, values in theirs.items():
        rows, columns = (
            slice(count * fields.index(x), count * (fields.index(x) + 1)) for x in name
        )
        worst[name] = np.nanmax(
            np.abs(spectra.dl[:, rows, columns] - values[cells]) / sigma[:, rows, columns]
        )
    return ", ".join(f"{name} {value:.1g}" for name, value in worst.items())


def race(maps, bins, purify=False):
    mine = cpu_time(lambda: maps.ours(bins, purify=purify), 2)[0]
    # The peers leave the dipole in.
    plain = {"purify": purify, "remove_dipole": False, "pixel_window": not maps.car}
    spectra = maps.ours(bins, **plain)
    edges = Transforms(maps.survey(**plain), bins, None, Reporter()).cells.edges
    if purify:  # NaMaster then takes the mask to the same l as the maps
        edges = np.unique([*edges, *range(maps.grid.lmax, edges[-1] + 8, -15)])
    peer, theirs = cpu_time(lambda: namaster(maps, edges, purify), 1)
    print(f"  ours {mine:.2f} s; NaMaster {peer:.1f} s, {peer / mine:.1f} times as long")
    print(
        f"  largest differences, in σ: {differences(spectra, theirs, np.searchsorted(edges, bins.lmin))}"
    )
    if maps.car and not purify:
        peer = cpu_time(lambda: pspy(maps, edges), 1)[0]
        print(f"  pspy {peer:.1f} s, {peer / mine:.1f} times as long")
    return mine


def bare_transforms(maps, bins):
    """The CPU time of one transform of each map, on its rings."""
    values = np.ones((len(maps.fields), maps.grid.size), np.float32)
    once = cpu_time(lambda: harmonics.from_stokes(values, int(bins.lmax[-1]), maps.grid), 2)[0]
    return 2 * len(maps.detectors) * once


def peak_memory(maps, bins):
    seconds = cpu_time(lambda: maps.ours(bins), 1)[0]
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def in_new_process(function, *arguments, **options):
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments, **options).result()


def main(source, job="temperature", size=None, lmax=None, south=-60, north=0):
    fields, count, *usual = JOBS[job]
    size, bins = float(size or usual[0]), smica.Bins.linear(100, int(lmax or usual[1]), 15)
    grid = Healpix(int(size), "galactic")
    if job.startswith("car"):
        grid = Car.covering(size, (float(south), float(north)))
    smooth = {"smooth": 5, "apodise": 8, "taper": "smooth"}
    with tempfile.TemporaryDirectory() as folder:
        maps = Maps(folder, grid, fields, count)
        in_new_process(maps.write)
        if job == "car_memory":  # the whole band, so that every pixel counts
            weights = mask_on(grid, smica.Mask(apodise=3, taper="smooth"))
            write_file(maps.mask, grid, {"MASK": weights}, units=[""])
        elif job == "memory":
            in_new_process(maps.write_mask, source, apodise=0.5)
        if job.endswith("memory"):
            seconds, memory = in_new_process(peak_memory, maps, bins)
            print(
                f"{grid.size / 1e6:.1f} million pixels, {grid.cover:.0%} of the sky: {seconds:.1f} s, {memory:.2f} GB; the bare transforms {bare_transforms(maps, bins):.1f} s"
            )
        elif fields != "T":
            maps.write_mask(source, **smooth)
            for purify in (False, True):
                print("purified:" if purify else "not purified:")
                race(maps, bins, purify)
        else:
            maps.write_mask(source, apodise=1)
            mine, bare = race(maps, bins), bare_transforms(maps, bins)
            print(f"  the bare transforms {bare:.2f} s; ours takes {mine / bare:.2f} times as long")


if __name__ == "__main__":
    main(*sys.argv[1:])
