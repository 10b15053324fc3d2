"""Lets a chain of springs move, on OpenMM's OpenCL platform."""

import openmm

PARTICLES = 32

system = openmm.System()
springs = openmm.HarmonicBondForce()
for particle in range(PARTICLES):
    system.addParticle(12)
    if particle:
        springs.addBond(particle - 1, particle, 0.1, 1000)
system.addForce(springs)

integrator = openmm.VerletIntegrator(0.001)
context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("OpenCL"))
context.setPositions([(0.12 * particle, 0, 0) for particle in range(PARTICLES)])
integrator.step(100)
print(context.getState(getPositions=True).getPositions()[0])
