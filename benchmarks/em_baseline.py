"""The papers' optimiser for blind models: EM steps, and then a quasi-Newton descent.

Everything is vectorised over bins, and the gradient is analytic.
"""

import time

import numpy as np
from scipy.optimize import minimize


class Baseline:
    """R_q = A diag(P_q) Aᵀ + diag(N_q), for data `matrices` with `modes` in each bin."""

    def __init__(self, matrices, modes):
        self.matrices, self.modes = matrices, modes
        self.offset = np.linalg.slogdet(matrices)[1] + matrices.shape[1]

    def model(self, mixing, powers, noise):
        total = mixing * powers[:, None, :] @ mixing.T
        np.einsum("qii->qi", total)[...] += noise
        return total

    def mismatch(self, *parameters):
        """The mismatch, and its derivative by each bin's matrix."""
        total = self.model(*parameters)
        inverse = np.linalg.inv(total)
        ratio = inverse @ self.matrices
        terms = np.einsum("qii->q", ratio) + np.linalg.slogdet(total)[1] - self.offset
        return self.modes @ terms / 2, self.modes[:, None, None] / 2 * (inverse - ratio @ inverse)

    def em_step(self, mixing, powers, noise):
        weighted = mixing.T / noise[:, None, :]
        precision = weighted @ mixing
        np.einsum("qii->qi", precision)[...] += 1 / powers
        posterior = np.linalg.inv(precision)
        wiener = posterior @ weighted
        cross = self.matrices @ wiener.swapaxes(1, 2)
        sources = wiener @ cross + posterior
        weights = self.modes[:, None] / noise
        left = np.tensordot(weights, sources, (0, 0))
        mixing = np.linalg.solve(left, np.einsum("qi,qik->ik", weights, cross)[:, :, None])[:, :, 0]
        noise = np.einsum("qii->qi", self.matrices) + ((mixing @ sources - 2 * cross) * mixing).sum(
            axis=2
        )
        return mixing, np.einsum("qii->qi", sources).copy(), noise

    def run(self, start, target, em_steps, preconditioned, seconds):
        """The lowest mismatch reached. It stops when that is below `target`, or time is up."""
        deadline = time.perf_counter() + seconds
        parameters = start
        for step in range(em_steps):
            parameters = self.em_step(*parameters)
            if step % 20 == 19 and (value := self.mismatch(*parameters)[0]) < target:
                return value
        return self._descend(parameters, target, preconditioned, deadline)

    def _descend(self, parameters, target, preconditioned, deadline):
        mixing, powers, noise = parameters
        # Logarithms keep the powers positive. If `preconditioned`, each variable is in units of its
        # Fisher error; if not, a law's entry is in units of its channel's noise.
        inverse = np.linalg.inv(self.model(*parameters))
        own = np.einsum("qii->qi", inverse)
        along = np.einsum("ik,qij,jk->qk", mixing, inverse, mixing)
        half = self.modes[:, None] / 2
        information = (
            np.einsum("qi,qk->ik", 2 * half * own, powers**2 * along),
            half * (powers * along) ** 2,
            half * (noise * own) ** 2,
        )
        scale = np.concatenate([np.maximum(x, 1.0).ravel() for x in information]) ** -0.5
        if not preconditioned:
            rms = np.sqrt(np.median(noise, axis=0))[:, None]
            scale[:] = 1
            scale[: mixing.size] = (rms * np.linalg.norm(mixing / rms, axis=0)).ravel()
            scale /= np.sqrt(self.modes.sum())
        origin = np.concatenate([mixing.ravel(), np.log(powers).ravel(), np.log(noise).ravel()])
        cuts = np.cumsum([mixing.size, powers.size])

        def objective(x):
            a, p, n = np.split(origin + scale * x, cuts)
            a, p, n = (
                a.reshape(mixing.shape),
                np.exp(p).reshape(powers.shape),
                np.exp(n).reshape(noise.shape),
            )
            try:
                value, slope = self.mismatch(a, p, n)
            except np.linalg.LinAlgError:  # a wild step of the line search
                return 1e30, 0 * x
            sloped = slope @ a
            gradient = (
                2 * np.einsum("qik,qk->ik", sloped, p),
                (sloped * a).sum(axis=1) * p,
                np.einsum("qii->qi", slope) * n,
            )
            return value, scale * np.concatenate([g.ravel() for g in gradient])

        def stop(intermediate_result):
            if intermediate_result.fun < target or time.perf_counter() > deadline:
                raise StopIteration

        options = {
            "maxfun": 10**7,
            "maxiter": 10**7,
            "ftol": 0,
            "gtol": 0,
            "maxcor": 30,
        }
        return minimize(
            objective, 0 * origin, jac=True, method="L-BFGS-B", callback=stop, options=options
        ).fun
