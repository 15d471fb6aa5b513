import subprocess
import sys

COMPILED = """
import warnings
import torch
import reflowbench as rb

def exact(a, b):
    return b[rb.assign(a, b, condition=torch.arange(8) % 2)] - a

def entropic(a, b):
    solution = rb.sinkhorn(a, b, torch.tensor(0.1))
    return b[solution.draw(torch.full((8,), 0.5))] - a + solution.entropy + solution.plan.max()

steps = [(step, torch.compile(step, backend="aot_eager")) for step in (entropic, exact)]
warnings.simplefilter("error")
batches = torch.randn(12, 2, 8, 2, generator=torch.Generator().manual_seed(0))
for step, compiled in steps:
    results = [compiled(*batch) for batch in batches]
    print(all(torch.allclose(result, step(*batch)) for result, batch in zip(results, batches)))
"""
ORDINARY = """
import sys
import torch
import reflowbench as rb

rb.assign(torch.eye(2), torch.eye(2))
print("torch._dynamo" in sys.modules)
"""


def output_of(program):
    command = [sys.executable, "-c", program]
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout


def test_each_solvers_first_call_may_be_inside_torch_compile():
    assert output_of(COMPILED) == "True\nTrue\n"


def test_an_ordinary_call_does_not_import_the_compiler():
    assert output_of(ORDINARY) == "False\n"
