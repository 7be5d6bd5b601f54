from contextlib import contextmanager

import pytest

from gazezoo.models import _gpu


@contextmanager
def gpu_forms(fused=True):
    """What is traced within takes the forms for a GPU, on any device. JAX's caches know nothing of this."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_gpu, "either", lambda gpu, plain: gpu())
        patch.setattr(_gpu, "can_fuse", lambda: fused)
        yield
