"""The products of cobaya's camb theory, with its names, units and shapes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from cobaya.theory import Theory

from .._util.errors import InputError, suggest
from ..cosmology.boltzmann import POTENTIAL, SPECTRA, Cosmology
from ..cosmology.derived import LIGHT, transverse
from ..cosmology.sheet import Value
from ..sky.sed import T_CMB
from .adapter import logged

DENSITIES = {"omegab": "ombh2", "omegac": "omch2", "omeganu": "omnuh2"}
REDSHIFT_PRODUCTS = (
    *("Hubble", "Omega_b", "Omega_cdm", "comoving_radial_distance"),
    *("angular_diameter_distance", "angular_diameter_distance_2"),
)
_NAMES = {key.lower(): name for name in (*SPECTRA, *POTENTIAL) for key in (name, name[::-1])}


def spectrum_name(key: str) -> str:
    """Our name for a key of `Cl`, such as "TE" for "et"."""
    if key.lower() in ("pe", "ep"):  # it follows reionisation too closely for so few runs
        raise InputError(f"it has no {key} spectrum. Use the camb theory.")
    if key.lower() not in _NAMES:
        raise InputError(f"it has no {key} spectrum, and nor has camb. {suggest(key, _NAMES)}")
    return _NAMES[key.lower()]


class _Spectra(dict[str, np.ndarray]):
    """camb returns all of TT, TE, EE and BB if any is requested. Here they cost only if read."""

    __slots__ = ("compute",)
    compute: Callable[[str], np.ndarray]

    def __missing__(self, key: str) -> np.ndarray:
        if _NAMES.get(key) not in SPECTRA:
            raise KeyError(key)
        self[key] = self.compute(_NAMES[key])
        return self[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self or _NAMES.get(key) in SPECTRA else default

    def __reduce__(self) -> tuple:
        return dict, (dict(self),)


class CambProducts(Theory):
    """The `get_` methods, for one point or with a batch as the last axis.

    A subclass keeps a `Cosmology` under "cosmology" in its state, and all its parameters and its
    background under "values".
    """

    _is_abstract = True
    ell: np.ndarray
    redshifts: tuple[float, ...] = ()

    def unrequested(self, name: str, state: dict) -> np.ndarray:
        """Compute a lensed spectrum that no likelihood requested.

        Parameters
        ----------
        name
            The spectrum, such as "EE".
        state
            The current point's state, which lacks it.

        Returns
        -------
        ndarray
            D_l in µK², from l = 0.
        """
        raise NotImplementedError

    def add_redshifts(self, product: str, options: Any) -> None:
        """Note the redshifts at which a likelihood needs a product.

        Parameters
        ----------
        product
            Its name, such as "Hubble".
        options
            The request, with `z` or `z_pairs`.
        """
        key = "z_pairs" if product.endswith("_2") else "z"
        if not isinstance(options, Mapping) or key not in options:
            raise InputError(f"a request for {product} needs `{key}`, with the redshifts.")
        self.redshifts = tuple(np.union1d(self.redshifts, options[key]).tolist())
        self._redshifts = np.array(self.redshifts)

    @staticmethod
    def density(name: str, values: Mapping[str, Value]) -> Value:
        """Derive h, or a density over the critical one.

        Parameters
        ----------
        name
            "h", or a name such as "omegab".
        values
            The point's parameters, with H0 and the physical densities.

        Returns
        -------
        float or ndarray
            Its value.
        """
        h = values["H0"] / 100
        return h if name == "h" else values[DENSITIES[name]] / h**2

    def get_Cl(self, ell_factor: bool = False, units: str = "FIRASmuK2") -> dict[str, np.ndarray]:
        """Give the lensed spectra at the current point.

        Parameters
        ----------
        ell_factor
            Whether each C_l is multiplied by l(l + 1) / 2π, and by √(l(l + 1)) for each p.
        units
            Any that cobaya's `camb` takes, such as "FIRASmuK2" or "1".

        Returns
        -------
        dict
            Arrays from l = 0, under keys such as "tt", "et" and "pp", and "ell".
        """
        state, result = self.current_state, _Spectra()
        found: Cosmology = state["cosmology"]
        unit = None if units == "FIRASmuK2" else self._unit(units, state["values"]["TCMB"])
        if len(found.dl):
            result["tt"] = self._convert("TT", found.dl, ell_factor, unit)
        for group in found.polarisation, found.potential:
            for name in group:
                dl = self._convert(name, group[name], ell_factor, unit)
                result[name.lower()] = result[name[::-1].lower()] = dl
        result["ell"] = self.ell
        result.compute = lambda n: self._convert(n, self.unrequested(n, state), ell_factor, unit)
        return result

    def _unit(self, units: str, temperature: Value) -> Value:
        """That of a temperature, in terms of FIRAS's µK."""
        kelvin = temperature / T_CMB
        known = {"muK2": kelvin, "K2": 1e-6 * kelvin, "FIRASK2": 1e-6, "1": 1e-6 / T_CMB}
        with logged(self):
            if units not in known:
                raise InputError(f"no units '{units}'. {suggest(units, ['FIRASmuK2', *known])}")
        return known[units]

    def _convert(self, name: str, dl: np.ndarray, ell_factor: bool, unit: Value) -> np.ndarray:
        dl = dl[: self.ell.size]
        if ell_factor and unit is None:
            if dl.ndim == 1:
                return dl.copy()
            dl.flags.writeable = False  # a batch is too large to copy
            return dl
        potentials = name.count("P")
        factor = np.ones(self.ell.size)
        if not ell_factor:
            factor[1:] = 2 * np.pi / (self.ell[1:] * (self.ell[1:] + 1.0)) ** (1 + potentials / 2)
        # The result is in double precision: a dimensionless C_l would underflow when squared.
        result = (dl.T * factor).T
        return result if unit is None else result * unit ** (2 - potentials)

    def _at(self, name: str, z: Any) -> tuple[np.ndarray, np.ndarray]:
        """A background quantity at requested redshifts, and 1 + z in a shape to multiply it."""
        z = np.atleast_1d(np.asarray(z, dtype=float))
        index = np.searchsorted(self._redshifts, z * (1 - 1e-9)).clip(0, self._redshifts.size - 1)
        if not (abs(self._redshifts[index] - z) <= 1e-9 * z).all():
            index = abs(z[..., None] - self._redshifts).argmin(axis=-1)
            with logged(self):  # as camb does, take a redshift that was only rounded
                if not (near := np.isclose(self._redshifts[index], z, 1e-5, 1e-8)).all():
                    raise InputError(
                        f"z = {z[~near][0]:g} is read, but was not requested. Add it to the "
                        "likelihood's requirements."
                    )
        values = self.current_state["values"][name]
        return values[index], (1 + z).reshape(z.shape + (1,) * (values.ndim - 1))

    def get_Hubble(self, z: Any, units: str = "km/s/Mpc") -> np.ndarray:
        """Give the expansion rate.

        Parameters
        ----------
        z
            Redshifts that were requested.
        units
            "km/s/Mpc" or "1/Mpc".

        Returns
        -------
        ndarray
            H at each redshift.
        """
        factors = {"km/s/Mpc": 1.0, "1/Mpc": 1 / LIGHT}
        if units not in factors:
            with logged(self):
                raise InputError(f"no units '{units}' for H. {suggest(units, factors)}")
        return self._at("Hubble", z)[0] * factors[units]

    def get_comoving_radial_distance(self, z: Any) -> np.ndarray:
        """Give the comoving radial distance.

        Parameters
        ----------
        z
            Redshifts that were requested.

        Returns
        -------
        ndarray
            In Mpc, to each redshift.
        """
        return self._at("distance", z)[0]

    def get_angular_diameter_distance(self, z: Any) -> np.ndarray:
        """Give the angular diameter distance.

        Parameters
        ----------
        z
            Redshifts that were requested.

        Returns
        -------
        ndarray
            In Mpc, to each redshift.
        """
        (distance, stretch), values = self._at("distance", z), self.current_state["values"]
        return transverse(distance, values["omk"], values["H0"]) / stretch

    def get_angular_diameter_distance_2(self, z_pairs: Any) -> np.ndarray:
        """Give the angular diameter distance between two redshifts.

        Parameters
        ----------
        z_pairs
            Pairs of redshifts that were requested.

        Returns
        -------
        ndarray
            In Mpc, from the first of each pair to the second; and 0 if that is nearer.
        """
        near, far = np.reshape(z_pairs, (-1, 2)).T
        (distance, stretch), values = self._at("distance", far), self.current_state["values"]
        between = np.maximum(distance - self._at("distance", near)[0], 0)
        return transverse(between, values["omk"], values["H0"]) / stretch

    def _omega(self, name: str, z: Any) -> np.ndarray:
        hubble, stretch = self._at("Hubble", z)
        return self.current_state["values"][name] * stretch**3 / (hubble / 100) ** 2

    def get_Omega_b(self, z: Any) -> np.ndarray:
        """Give the baryons' density over the critical one.

        Parameters
        ----------
        z
            Redshifts that were requested.

        Returns
        -------
        ndarray
            Its value at each redshift.
        """
        return self._omega("ombh2", z)

    def get_Omega_cdm(self, z: Any) -> np.ndarray:
        """Give the cold dark matter's density over the critical one.

        Parameters
        ----------
        z
            Redshifts that were requested.

        Returns
        -------
        ndarray
            Its value at each redshift.
        """
        return self._omega("omch2", z)
