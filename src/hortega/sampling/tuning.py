"""The constants that the default sampler is tuned by. None of them bears on what is sampled.

Seconds are those that are reckoned from a problem's size.
"""

import math

# The budget: so many points' worth of work, within limits. A hierarchy has no upper limit.
BUDGET_POINTS, BUDGET_SECONDS = 8e6, (20, 2700)
LEARNING_SECONDS, MOST_LEARNING_SECONDS = 2.0, 1200  # the first is for each squared coordinate
HIERARCHY_POINTS, HIERARCHY_SECONDS, FEWEST_HIERARCHY_POINTS = 1.2e7, (120, 900), 1e6
# The most of it that each phase may take.
TEMPERING_SHARE, SCOUTING_SHARE, ADAPTING_SHARE, SETTLING_SHARE = 0.04, 0.08, 0.15, 0.4
# The chains allow a solve this many times the steps that the search does.
CHAINS_PATIENCE = 30

# Jobs: the least work that pays for a thread and for a message, and the most between reports.
THREAD_JOB, CLUSTER_JOB, LONGEST_JOB = 0.005, 0.02, 1.0
MOST_TEAMS = 32
LANES, WIDE_TEAM, WORK_OVER_CALL = 8, 16, 8

# Chains. R-hat² is about 1 + 2/(the ESS of one chain), so each needs this many to get below 1.01.
ESS_PER_CHAIN = 150
MOST_ATTEMPTS, QUICKEST_RETRY, HOPELESS = 4, 0.3, 5.0  # the last is in budgets
LAST_RETRY_SHARE = 0.9
LONG_RUN = 10.0
WATCHED = 12  # values that are diagnosed before all the others are

# Tempering: the population, and the smaller one that only guides the scouts in few coordinates.
POPULATION, SMALL, SMALL_POPULATION = 1024, 12, 256
SEARCH_STEPS = 400  # the population is halved until each of its chains can take so many
KEPT, KEPT_IN_HASTE = 0.4, 0.1  # the effective share after each rise
STAGE_STEPS, BRIEF_STEPS, STAGE_DISTANCE = 10, 3, 0.7

# Scouts. Some start from near the nominal values, within these shares of the prior's width.
GUESSED_EVERY, GUESS_WIDTHS = 4, (0.5, 1e-4)
USUAL_SCOUTS, SCOUTS_PER_COORDINATE, CLIMBING_ROUNDS, CLIMBING_GAIN = 96, 12, 40, 0.3
OPTIMA_PER_COORDINATE, OPTIMISER_ROUNDS = 4, 100  # the second is what a start usually takes
FIRST_OPTIMA, AGREEMENT = 32, 0.1  # no more are sought if half of the first are this near the best
HOPS_PER_OPTIMUM, GENERATIONS, PARENTS, REDRAWN = 3, 4, 4, 3  # the last is in coordinates
INSIDE = 4.0  # the furthest logit that a scout starts from an optimum at
# In log mass, with room for the error of Laplace's approximation.
NEGLIGIBLE_MODE, UNCOVERED, SHARE_FLATTENING, MOST_SUMMITS = 10.0, 3.0, 4.0, 48

# The mixture. One broad, heavy-tailed component bounds the weight of what the others miss.
GUARD_SHARE, GUARD_WIDTH, GUARD_DF = 0.03, 1.5, 3.0
MOST_COMPONENTS, EM_ROUNDS, STUDENT_DF = 40, 5, 6.0
TWO_HUMPS = 1.6  # kurtosis less squared skewness: 1 for two points, 1.8 if flat, 3 if normal
# A mixture of more components is bent, and gets others for this share of points at each end.
STRAIGHT_COMPONENTS, TAIL, TAILS_SHARE, TAIL_WIDTH = 2, 0.08, 0.2, 4.0
FITTED_SHARE, MOST_FITTED = 0.05, 4000  # effective draws to fit it to, by the ESS that is wanted

# The ladder of steps: within the proposal (1 is a fresh draw), and then along the difference of two
# archived points, in units of the best such step for a normal target (ter Braak and Vrugt 2008).
# The last of those changes one coordinate only.
PROPOSAL_STEPS, DIFFERENCE_STEPS = (1.0, 0.7, 0.35, 0.15, 0.05), (4.0, 1.0, 0.3, 0.06, 1.0)
FIRST_ODDS = 8, 2, 2, 1, 1, 1, 2, 1, 1, 1
TRUST, GREED, LEARNING_GREED = 0.8, 3.0, 1.0  # odds go by a power of the distance travelled

# Rounds of adapting a mixture grow in steps. A retry takes in some of the failed chains' draws.
FIRST_STEPS, LENGTHENING, MOST_STEPS, LINGERING_SHARE = 3, 1.6, 128, 0.3

# Plans. A batch of independent draws takes as long as so many calls, if they are accepted enough.
CALLS_IN_BATCH, CALLS_IN_RETRY, SMALLEST_BATCH, LARGEST_BATCH, WORTH_BATCHING = 6, 2, 4, 512, 0.04
# Kept draws are this share of an independent jump apart, and so many are worth an independent one.
THINNED_JUMP, MOST_THINNING, SPACING, MOST_FRESH = 0.7, 64, 2.2, 0.6

# Adapting ends when means move by fewer sds, and draws are accepted often or hardly more often.
DRIFT, SLOW_DRIFT, GOOD_ACCEPTANCE, IMPROVEMENT = 0.3, 0.12, 0.55, 1.15

# Hamiltonian moves. A quarter turn in the widest direction gives an independent draw.
ANGLE, MOST_LEAPFROGS = 0.55 * math.pi, 48
ACCEPTANCE, CLIMBING_ACCEPTANCE = 0.88, 0.7
FIRST_STEP, LONGEST_STEP, STEP_GAIN = 0.5, 0.9, 2.0
# A step that shrinks below the shortest shows jumps in the likelihood. Trajectories are then brief.
SHORTEST_STEP, ROUGH_ACCEPTANCE, ROUGH_LEAPFROGS = 0.02, 0.4, 3
SHORT_STEPS, SHORTENING = 0.08, 0.25  # some trajectories are slower, to leave a narrow place
# How far the metric goes by the draws and not their gradients, when all coordinates move.
JOINT_SHARE, MOST_SKEW = 0.6, 0.75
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

# Where a mixture's draws are accepted less often than this, a density is learnt in its place.
# Under priors of many decades more is asked, since what it misses is then often a far ridge.
POOR_ACCEPTANCE, SPRAWLING_ACCEPTANCE, MIXTURE_ATTEMPTS, MOST_PROPOSALS = 0.05, 0.4, 3, 6
LEARNING_POPULATION, LEARNING_STEPS = 2048, 1000  # the steps that each chain usually takes
NETWORK_WIDTH, LOGISTICS = 32, 4
TRAINING_STEPS, TRAINING_BATCH, LEARNING_RATE, STEEPEST = 250, 256, 0.005, 30.0
MATCHING, HUBER = 2.0, 3.0  # the weight of the errors in log density, and where they are cut
END_QUANTILE = 0.9  # where the inputs that magnify a coordinate's ends are 1
LOOSENING = 100  # of the solver's tolerance, while learning
LASSO, MOST_LASSO = 20.0, 2.0  # the first is divided by the root of the effective draws
ROUND_STEPS, ROUNDS_PER_EPOCH, LEARNING_SHARE = 24, 4, 0.5
ROUNDS_PER_MEMORY, MOST_REMEMBERED = 6, 6  # the trails of ever more rounds are trained on

# Its first population: optima are pulled by springs that reach so far, on the log scale.
PULLED, PULLS, PULLING_ROUNDS = 128, 3, 30
PULL, PULL_REACH = 2.0, (0.3, 8.0)
WALKING_TEAM, WALK_STEPS, WALK_REACH = 128, 32, 0.1  # the last is a share of the prior's width
