"""Training. Needs only torch, numpy, pyarrow and safetensors, so it runs on a bare GPU host."""
