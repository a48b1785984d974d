# A quick check of each client, which installs only what that client needs. Java's is test-java.

.PHONY: test-python test-pytorch test-go-client

# Left out are the tests that need PyTorch or an S3 server.
test-python: $(VENV_STAMP) ## Test the Python client; installs Python packages alone
	$(PYTEST) integration/test_python_*.py -k 'not pytorch and not signed_url_opens_one_blob' --numprocesses 2

test-pytorch: $(VENV_STAMP) ## Test the Python client's loader, also inside PyTorch
	$(PYTEST) integration/test_python_loader.py

test-go-client: ## Test the Go client; installs nothing
	go test ./client ./wire
