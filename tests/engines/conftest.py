from tests.tools.conftest import nvcc, stoker  # noqa: F401
