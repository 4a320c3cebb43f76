"""`adasgd(preconditioner="diagonal")` in NumPy, line by line from docs/rule.md, without guards."""

from types import SimpleNamespace

import numpy as np


def towards(old, new, rate):
    return old + rate * (new - old)


def plus(x):
    return np.maximum(x, 0)


def phi(rate):
    return rate / (2 - rate)


def run(gradient, x, sizes, steps):
    """Yields the parameters and `eval_params`. `x` is all arrays, of these `sizes`, in a vector."""
    is_small = len(x) <= 256
    array = np.repeat(np.arange(len(sizes)), sizes)
    block, array_of_block = (np.arange(len(x)), array) if is_small else (array, np.unique(array))
    count = np.bincount(block)

    def mean(values):
        return np.bincount(block, values) / count

    def leaf(values):
        return (np.bincount(array_of_block, values) / np.bincount(array_of_block))[array_of_block]

    def pool(values):
        return np.average(values, weights=z.u)

    zero = ["s", "tau", "v", "m", "w", "S", "Sbar", "R", "F", "W", "W1", "D", "L", "sigma", "xbar"]
    z = SimpleNamespace(**dict.fromkeys(zero, 0.0), rho2=0.0 * count, pi=0.0 * count, delta=1.0)
    own, whole = np.sqrt(mean(x**2)), np.sqrt(leaf(mean(x**2)))
    z.X = z.P = x0 = np.where(whole > 0, whole, 0.3)
    nu = np.clip(20 / count.max() ** 0.25, 1, 5)
    share, z.E = 0.006 if is_small else 0.006 * nu, 0.0
    z.eta = np.where(whole > 0, share * np.where(own > 0, own, whole), 0.0036 * nu)

    for step in range(steps):
        g = gradient(x, step)
        a = leaf(mean(abs(g)))
        z.G = z.G if step else a
        usual, former = np.sqrt(9 + z.tau), np.exp(min(z.F * (1 - z.tau / max(z.s, 1)), 30))
        cut = np.minimum(a, z.G * max(usual, former))
        J = np.average(np.log(np.maximum(cut / (z.G * usual), 1)), weights=z.eta * z.G * count)
        c = np.sqrt(towards(1, (cut / z.G) ** 2, max(min(6 / (z.tau + 6), 0.025), 1 / (z.s + 1))))
        gamma = np.average(c, weights=z.eta * z.G * count)
        z.G, z.s = c * z.G, z.s + 1
        z.tau = min(gamma**2 * z.tau + 1, z.s)
        h = g * (cut / (a * z.G))[block]

        z.v = towards(z.v, h**2, max(min(3 / (z.s + 2), 0.025), 1 / z.s))
        d = h / np.sqrt(z.v + 2.0**-46)
        b = np.sqrt(z.v) if is_small else np.ones(len(count))
        z.u = z.eta * z.G * b * count

        r = 4 / (z.tau + 3)
        z.Sbar = towards(z.Sbar, z.S, 3 / (z.s + 2))
        kappa = min(2 * z.Sbar, 1)
        depth = np.maximum(mean(z.w**2) / z.W, z.pi) if step else 0.0
        z.delta = towards(np.minimum(z.delta, 1), depth, r) if is_small else z.rho2
        pi1, pi2 = (towards(leaf(z.pi), z.pi, kappa), z.pi.mean()) if is_small else (z.pi, z.pi)
        vote = r * (0.07 * pi1 + 0.3 * plus(pi2 - 1) - 0.4 * plus(1 - z.delta / 0.07))
        z.eta = z.eta * np.exp(np.minimum(vote, 0.4) + min(z.R + np.log(gamma), 0))
        z.eta = np.clip(1.5 * z.X / np.sqrt(z.s), z.eta * np.exp(-J), z.eta * np.exp(J))
        z.R = np.clip(z.R + np.log(gamma) - 0.3 / z.s, 0, 0.5)
        z.F = plus(z.F * (1 - 0.3 / z.s) - np.log(gamma))

        Y = np.maximum(np.sqrt(leaf(mean(x**2))), x0)
        t = 1.5 * np.maximum(z.P / Y, 1) ** 4 * np.exp(40 * z.F * (1 - kappa) ** 2)
        t *= np.exp(40 * plus(kappa * leaf(b).max() - 1.25))
        t = np.minimum(t, z.s * max(z.Sbar * (2 / 0.15 - 1), 1))
        k = np.exp(leaf(np.log(b)) - np.log(b))
        size = np.maximum(k * np.sqrt(leaf(mean(x**2) / k**2)), x0 * np.minimum(k, 1))
        size = np.maximum(np.minimum(size, Y), kappa**2 * np.sqrt(mean(x**2)))
        z.X = towards(z.X, size, np.minimum(3 / np.minimum(t, z.s), 1))
        spent = t if is_small else np.maximum(t, 160)
        z.eta = np.minimum(z.eta, 1.5 * z.X * np.exp(-z.F / 2) / np.sqrt(spent))

        f = max(r, 0.15)
        z.m, z.w = towards(z.m / c[block], d, f), towards(z.w / c[block], d, r)
        beta = 2 * (1 - z.sigma) / (1 + plus(t.mean() / z.s - 1) ** 2 / 4)
        alpha = np.clip((20 * z.sigma - 1) * plus(1 - 1.5 * r / f), 0, 1)
        alpha *= np.clip(z.Sbar / phi(f) - 0.5, 0, 1) * np.clip(3 - z.E, 0, 1)
        update = -z.eta[block] * towards((z.m + beta * z.w) / 3, 1.3 * d - 0.3 * z.m, alpha)

        d2, m2, w2 = mean(d**2), mean(z.m**2), mean(z.w**2)
        z.W = z.W * ((1 - r) / c) ** 2 + r**2 * d2
        z.W1 = z.W1 * ((1 - r) / c) ** 2 + r**2 * m2 / phi(f)
        M, walk = z.W1 * phi(f) / phi(r), np.minimum(z.W, z.W1)
        swing = plus(1 - (pool(z.W) * phi(f) / phi(r) + pool(w2)) / pool(M))
        z.sigma = max(swing, z.sigma * np.exp(-0.2 * r))
        omega = w2
        if z.L > 1:
            moved = 3 * z.w * (z.xbar - x) / (z.eta[block] * (z.L - 1))
            omega = mean(np.clip(moved, -(z.w**2), z.w**2))
        z.rho2, z.pi = w2 / walk, plus(omega) / (walk + swing * M / 2)
        z.D = towards(z.D / gamma**2, pool(d2), f)
        z.S = min(pool(m2) / z.D, 1)
        z.E = max(z.E + z.S * min(z.D, 1) - 2 * z.Sbar, -plus(z.sigma - 0.05) * z.s / 10)
        d1, m1, w1 = np.sqrt([d2, m2, w2])
        speed = towards((m1 + beta * w1) / 3, 1.3 * d1 - 0.3 * m1, alpha)
        speed = np.sqrt(leaf((z.eta * speed) ** 2))
        q = 3 / max(pool(z.pi), 3)
        z.P = z.P + np.clip((1 + q) * pool(omega) / pool(w2), q / 2, 1) ** 2 * speed

        lag = np.clip(len(x) ** 0.5 / 4, 2, 12) * min(pool(z.pi) * (1 - z.sigma), 2) ** 2
        z.L = np.clip(z.L * gamma**2 * np.exp(-0.3 / z.s - lag / z.tau) + 1, 1, max(z.s - 1, 1))
        z.xbar = towards(z.xbar, x, 1 / z.L)
        x = x + update
        yield x, towards(z.xbar, x, 1 / (z.L + 1))
