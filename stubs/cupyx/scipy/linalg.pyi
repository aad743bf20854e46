from cupy import ndarray

def lu_factor(
    a: ndarray, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[ndarray, ndarray]: ...
def solve_triangular(
    a: ndarray, b: ndarray, trans: int = 0, lower: bool = False, unit_diagonal: bool = False
) -> ndarray: ...
