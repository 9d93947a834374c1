"""Write a saved policy as one ONNX file: raw observations in, the environment's actions out."""

from pathlib import Path

from rl_runner.cli.policy_arguments import PolicyParser
from rl_runner.policies.output import require_writable, writing


def run(args: list[str]) -> int:
    parser = PolicyParser("export", __doc__, plays=False)
    parser.add_argument("--out", type=Path, default="policy.onnx", metavar="FILE", help="default: %(default)s")
    options = parser.read(args)
    require_writable(options.out, ".onnx")

    # Imported late, so that --help and mistakes are answered at once.
    from rl_runner.policies.export import describe_signature, to_onnx
    from rl_runner.policies.load import describe_policy, load_policy

    policy = load_policy(options.run, options.policy, trust=options.trust)
    print(describe_policy(policy, options.run, options.policy), flush=True)
    model = to_onnx(policy)
    verb = "Replaced" if options.out.exists() else "Wrote"
    with writing(options.out) as file:
        file.write(model)
    for line in describe_signature(model):
        print(f"  {line}")
    print(f"{verb} {options.out}")
    return 0
