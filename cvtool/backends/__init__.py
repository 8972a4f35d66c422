"""Running a network: OpenVINO and its cache on the CPU, torch elsewhere."""
