"""The coefficients of the methods, as published by their authors."""

from dataclasses import dataclass

Rows = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class ExplicitTableau:
    """An explicit Runge-Kutta pair whose last stage is the first of the next step.

    Attributes:
        order: The power of the step size in the error estimate.
        stages: The weights of earlier slopes in each later stage. The last row is the solution.
        error: The weights of the error estimate.
        curve: The weights of the term that the dense output adds to cubic Hermite interpolation.
        stiff_beyond: The step size times decay rate past which stability is what limits steps.
    """

    order: int
    stages: Rows
    error: tuple[float, ...]
    curve: tuple[float, ...]
    stiff_beyond: float


@dataclass(frozen=True)
class RosenbrockTableau:
    """A stiffly accurate Rosenbrock method, in the form of Hairer and Wanner, section IV.7.

    Each stage after those in `stages` starts from the one before plus its increment, and so does
    the solution. The last increment is the error estimate.
    """

    order: int
    gamma: float
    nodes: tuple[float, ...]
    time_weights: tuple[float, ...]
    stages: Rows
    couplings: Rows
    curve: Rows


# fmt: off
# Tsitouras (2011), Runge-Kutta pairs of order 5(4) satisfying only the first column simplifying
# assumption.
TSIT5 = ExplicitTableau(
    order=5,
    stages=(
        (0.161,),
        (-0.008480655492356989, 0.335480655492357),
        (2.8971530571054935, -6.359448489975075, 4.3622954328695815),
        (5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525),
        (5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401,
         -0.028269050394068383),
        (0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081,
         2.324710524099774),
    ),
    error=(
        0.0017800110522257773, 0.0008164344596567463, -0.007880878010261994, 0.1447110071732629,
        -0.5823571654525552, 0.45808210592918686, -0.015151515151515152,
    ),
    curve=(
        -1.0530884977290216, 0.1017, 2.490627285651253, -16.548102889244902, 47.37952196281928,
        -34.87065786149661, 2.5,
    ),
    stiff_beyond=1.5,
)

# Steinebach (2023), Construction of Rosenbrock-Wanner method Rodas5P and numerical benchmarks
# within the Julia Differential Equations package. The dense output is rearranged to nest as the
# explicit pair's does.
RODAS5P = RosenbrockTableau(
    order=5,
    gamma=0.21193756319429014,
    nodes=(
        0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1,
    ),
    time_weights=(
        0.21193756319429014, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734,
        2.325825639765069, 0, 0, 0,
    ),
    stages=(
        (3.0,),
        (2.849394379747939, 0.45842242204463923),
        (-6.954028509809101, 2.489845061869568, -10.358996098473584),
        (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
        (-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
         0.030198172008377946),
    ),
    couplings=(
        (-14.155112264123755,),
        (-17.97296035885952, -2.859693295451294),
        (147.12150275711716, -1.41221402718213, 71.68940251302358),
        (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
        (24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
         -0.6610691825249471),
        (30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
         -19.097331116725623, -28.087943162872662),
        (37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
         -40.06618937091002, -54.66780262877968, -9.48861652309627),
    ),
    curve=(
        (25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204,
         0.524948541321073, 1.1241088310450404, 0.4272876194431874, -0.17202221070155493),
        (1.5042150689705522, 1.918970055202184, 75.96518368425814, 55.62989378001063,
         -31.89673303144361, -43.80927263842078, -6.944867146247393, -1.8271488842096497),
        (-11.419903575922262, -2.8879645146136994, -72.92137995996029, -80.12511834622643,
         52.072871366152654, 59.78993625266729, 0.15582684282751913, -4.883087185713722),
    ),
)
# fmt: on
