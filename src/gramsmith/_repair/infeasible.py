"""How a proof of infeasibility travels inside the package."""

from gramsmith._repair.certificate import Certificate


class Infeasible(Exception):
    """No matrix meets the constraints, by a certificate that `require_infeasibility` has accepted."""

    def __init__(self, certificate: Certificate) -> None:
        super().__init__("The constraints are infeasible.")
        self.certificate = certificate
