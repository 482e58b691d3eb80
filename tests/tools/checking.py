"""What the checker's tests share."""

from mistakes import ASCEND_HEADER

SCALE = """__global__ void scale(const float* x, float* y, float factor, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = factor * x[i];
}
"""


def findings(report, *severities):
    return [found for found in report["diagnostics"] if found["severity"] in severities]


def ascend_template(stoker, body, kind="__vector__", before="", name="k"):
    head = f"__global__ {kind} void k(GM_ADDR x, GM_ADDR y, uint32_t n)"
    stoker.write(f"{name}/k.asc", f"{ASCEND_HEADER}{before}\n{head} {{\nTPipe pipe;\n{body}\n}}\n")
    args = [{"name": "x", "tensor": "f16"}, {"name": "y", "tensor": "f16", "out": True}]
    section = {"source": "k.asc", "entry": "k", "blocks": 1}
    stoker.write(
        f"{name}/template.json",
        {"args": [*args, {"name": "n", "scalar": "u32"}], "ascend": section},
    )
