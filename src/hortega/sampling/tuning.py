"""The constants that the default sampler is tuned by. None of them bears on what is sampled."""

import math

# Chains.
ESS_PER_CHAIN = 150
"""R-hat² is about 1 + 2/(the ESS of one chain), so a chain needs this many to get below 1.01."""
MOST_ATTEMPTS = 4
"""How often the proposals are adapted, before the chains are left to use up the budget."""
MOST_TEAMS = 32
THREAD_JOB, CLUSTER_JOB = 0.005, 0.02
"""The least work, in seconds a job, that pays for a thread and for a message to a cluster."""

# Hamiltonian moves.
ACCEPTANCE = 0.88
ANGLE = 0.48 * math.pi
"""A trajectory's turn in the widest direction. A quarter turn gives an independent draw."""
MOST_LEAPFROGS = 48
SHORT_STEPS, SHORTENING = 0.08, 0.25
"""The share of trajectories with shorter steps, which free a chain from a narrow place."""
RIDGE = 0.05
"""Pulls an estimated metric towards its diagonal, for each coordinate and over the draws."""

# Random effects.
JOINT_COORDINATES = 200
"""Beyond so many, the groups move more slowly in a trajectory, so that its error stays put."""
GROUP_DF, GROUP_FRESH, GROUP_SHORTEST = 3.5, 0.7, 0.1
"""A group's own proposals: their tails, the share that are fresh draws, and the shortest step."""
FIRST_WINDOW, LEARNING_WINDOW = 4, 12
"""Sweeps between adaptations while the chains still drift, and the fewest before they end."""
MOST_PARTING_ROUNDS, PARTING_MOVES = 12, 4
LINEARISED_AT = 24
MOST_IN_TRAIL = 8_000_000
FIRST_STEP, LONGEST_STEP, STEP_GAIN, CLIMBING_ACCEPTANCE = 0.5, 0.9, 2.0, 0.7
LEAVES_PER_MOVE, MANY_LEAVES, REPEATS, MOST_REPEATS = 24, 300, 3, 32
SETTLED_SHARE = 0.2
CENTRED_ANGLE, CENTRED_STEP = 2.3, 0.7
JUMP = 0.6
LANES, WIDE_TEAM = 8, 16
WATCHED = 12
BUDGET_POINTS, BUDGET_SECONDS, FEWEST_HIERARCHY_POINTS = 3e6, (20, 600), 1e6
CHAINS_PATIENCE = 30
SEARCHED_LEAVES, POOLED_POPULATION, HIERARCHY_SCOUTS, MOST_MODES = 8, 256, 32, 4
PILOT = 1024
NEGLIGIBLE_SHARE = 1e-5
COORDINATES_PER_PAIR, MOST_FOR_PARTICLES = 48, 200
SWEEPS_PER_DRAW = 1.9
TRIAL_LEEWAYS = 3.0, 1.0
BATCH_OVER_SWEEP = 4.0
LONGEST_JOB = 1.0
POPULATION = 1024
KEPT, KEPT_IN_HASTE = 0.4, 0.05
STAGE_STEPS, STAGE_DISTANCE, MOST_WAITS = 10, 0.7, 8
TEMPERING_SHARE, SCOUTING_SHARE, ADAPTING_SHARE = 0.4, 0.1, 0.15
BEST_OF, CLIMBING_ROUNDS, MOST_SUMMITS = 32, 40, 48
NEGLIGIBLE_MODE = 10.0
GOOD_ACCEPTANCE = 0.55
JOINT_SHARE, JITTER = 0.6, 0.15
GROWTH = 6
LEAF_STEP, LEAF_SHORTENING, LEAF_LEAPFROGS = 0.6, 0.13, 4
SMALL, SMALL_POPULATION = 12, 256
PARTICLE_DF = 8.0
