"""Runs the exported policy with ONNX Runtime and NumPy alone: python deploy.py pucks.onnx"""

import sys

import numpy as np
import onnxruntime

model = onnxruntime.InferenceSession(sys.argv[1])
gap, velocity = np.float32([[1.5, -2.0]]), np.zeros((1, 2), np.float32)
for _ in range(50):
    (push,) = model.run(["action"], {"observation/policy": np.hstack([gap, velocity])})
    velocity = 0.8 * velocity + 0.4 * push
    gap = gap - 0.1 * velocity
print(f"The puck ends {np.linalg.norm(gap):.2f} from its goal.")
