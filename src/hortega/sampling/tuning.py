"""The constants that the default sampler is tuned by. None of them bears on what is sampled.

Seconds are those that are reckoned from a problem's size.
"""

import math

# The budget: so many points' worth of work, within limits. A hierarchy has no upper limit.
BUDGET_POINTS, BUDGET_SECONDS, FEWEST_HIERARCHY_POINTS = 3e6, (20, 600), 1e6
# The most of it that each phase may take.
TEMPERING_SHARE, SCOUTING_SHARE, ADAPTING_SHARE = 0.4, 0.1, 0.15
# The chains allow a solve this many times the steps that the search does.
CHAINS_PATIENCE = 30

# Jobs: the least work that pays for a thread and for a message, and the most between reports.
THREAD_JOB, CLUSTER_JOB, LONGEST_JOB = 0.005, 0.02, 1.0
MOST_TEAMS = 32
LANES, WIDE_TEAM = 8, 16

# Chains. R-hat² is about 1 + 2/(the ESS of one chain), so each needs this many to get below 1.01.
ESS_PER_CHAIN = 150
MOST_ATTEMPTS = 4
LONG_RUN = 10.0
WATCHED = 12  # values that are diagnosed before all the others are

# Tempering: the population, and the smaller one that first explores few coordinates.
POPULATION, SMALL, SMALL_POPULATION = 1024, 12, 256
KEPT, KEPT_IN_HASTE = 0.4, 0.05  # the effective share after each rise
STAGE_STEPS, STAGE_DISTANCE, MOST_WAITS = 10, 0.7, 8
GOOD_ACCEPTANCE = 0.55  # of independent draws, at which adapting ends

# Scouts. In turn, each starts from the best of so many draws.
BEST_OF = 1, 64, 1, 8
USUAL_SCOUTS, CLIMBING_ROUNDS, MOST_SUMMITS = 96, 40, 48
NEGLIGIBLE_MODE = 10.0  # in log mass, with room for the error of Laplace's approximation

# Hamiltonian moves. A quarter turn in the widest direction gives an independent draw.
ANGLE, JITTER, MOST_LEAPFROGS = 0.55 * math.pi, 0.15, 48
ACCEPTANCE, CLIMBING_ACCEPTANCE = 0.88, 0.7
FIRST_STEP, LONGEST_STEP, STEP_GAIN = 0.5, 0.9, 2.0
# A step that shrinks below the shortest shows jumps in the likelihood. Trajectories are then brief.
SHORTEST_STEP, ROUGH_ACCEPTANCE, ROUGH_LEAPFROGS = 0.02, 0.4, 3
SHORT_STEPS, SHORTENING = 0.08, 0.25  # some trajectories are slower, to leave a narrow place
# How far the metric goes by the draws and not their gradients, when all coordinates move.
JOINT_SHARE = 0.6
RIDGE = 0.05  # pulls a metric towards its diagonal, for each coordinate and over the draws
SWEEPS_PER_DRAW, FEWEST_SWEEPS = 1.9, 1.33  # for an independent draw: usually, and at best

# A hierarchy's search: on so many leaves, and then on ever more by a factor.
SEARCHED_LEAVES, GROWTH = 8, 6
POOLED_POPULATION, HIERARCHY_SCOUTS, MOST_MODES = 256, 32, 4
NEGLIGIBLE_SHARE = 1e-5
# Groups that are new draw from their priors, and then climb until none gains much.
PRIOR_MOVES, PARTING_MOVES, MOST_PARTING_ROUNDS, PARTING_GAIN = 32, 4, 12, 4.0

# A hierarchy's warm-up, in sweeps and in draws.
FIRST_WINDOW, LEARNING_WINDOW = 4, 12
LINEARISED_AT = 24
MOST_IN_TRAIL = 8_000_000  # numbers

# Each group's own moves: their tails, the share of fresh draws, and the shortest step.
GROUP_DF, GROUP_FRESH, GROUP_SHORTEST = 3.5, 0.7, 0.1
LEAVES_PER_MOVE = 24  # more leaves have a slower slowest one, and get more moves in a sweep
LEAF_STEP, LEAF_SHORTENING, LEAF_LEAPFROGS = 0.6, 0.13, 4

# With many leaves, trajectories leave the groups out and overshoot, which speeds up the turns.
MANY_LEAVES = 300
CENTRED_ANGLE, CENTRED_STEP, SETTLED_SHARE = 2.3, 0.7, 0.2
REPEATS, MOST_REPEATS = 3, 32
JUMP = 0.6  # a mean squared jump under this share of an independent one earns more repeats

# A hierarchy of so few coordinates can be retried as if it had no groups.
MOST_FOR_MIXTURE = 24

# Particles: tried on a pilot of so many draws, and kept if within each leeway of trajectories.
MOST_FOR_PARTICLES, COORDINATES_PER_PAIR, PARTICLE_DF = 200, 48, 8.0
PILOT, TRIAL_LEEWAYS = 1024, (2.0, 0.8)
STICKING = 2.4  # their efficiency is about their acceptance to this power
MOST_PAIRS = 64
BATCH_OVER_SWEEP = 4.0  # in time
