from cluster.frameworks.models.frameworks import Framework
from cluster.frameworks.models.offers import Filter, InverseOffer, Offer, Rescission
from cluster.frameworks.models.tasks import FrameworkTask

__all__ = ["Filter", "Framework", "FrameworkTask", "InverseOffer", "Offer", "Rescission"]
