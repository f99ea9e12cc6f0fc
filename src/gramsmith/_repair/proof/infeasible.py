"""How a proof of infeasibility travels inside the package."""

from gramsmith._repair.problem.definition import Problem
from gramsmith._repair.proof.certificate import Certificate, InvalidCertificate, require_infeasibility


class Infeasible(Exception):
    """No matrix meets the constraints, by a certificate that `require_infeasibility` has accepted."""

    def __init__(self, certificate: Certificate) -> None:
        super().__init__("The constraints are infeasible.")
        self.certificate = certificate


def proves_infeasibility(problem: Problem, certificate: Certificate) -> bool:
    try:
        require_infeasibility(problem, certificate)
    except InvalidCertificate:
        return False
    return True


def raise_if_proven(problem: Problem, candidate: Certificate) -> None:
    if proves_infeasibility(problem, candidate):
        raise Infeasible(candidate)
