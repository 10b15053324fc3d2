"""Runs a JAX function, which compiles to one kernel, 37 times."""

import jax
import numpy

bump = jax.jit(lambda values: values + 1)
values = jax.device_put(numpy.zeros(1024, dtype=numpy.int32), jax.devices("gpu")[0])
for _ in range(37):
    values = bump(values)
print("counter", numpy.asarray(values)[0])
