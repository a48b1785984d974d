# The Python client's loader is tested and measured inside PyTorch's own DataLoader. PyTorch lives apart from the other
# packages, so that nothing else can come to depend on it. conda-forge's CPU build is a tenth of the size of the wheel.
TORCH_PYTHON := .tools/torch/bin/python
TORCH_PACKAGES := torchdata==0.11.0 $(shell grep -E '^(pyarrow|pylance)==' requirements-dev.txt)
TORCH_STAMP := .tools/torch/.packages-$(firstword $(shell echo $(TORCH_PACKAGES) | cksum))

tools bench test-pytorch: $(TORCH_STAMP)

.tools/torch/.installed:
	if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix $(abspath $(@D)) --channel conda-forge python=3.12 pip 'pytorch=2.*=cpu_generic*'; \
	else \
		python3 -m venv $(@D) && $(TORCH_PYTHON) -m pip install --quiet torch; \
	fi
	touch $@

$(TORCH_STAMP): .tools/torch/.installed
	$(TORCH_PYTHON) -m pip install --quiet $(TORCH_PACKAGES)
	touch $@
