WHERE = "workspace"
