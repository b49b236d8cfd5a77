"""What a tool is: its definition, schemas, models, policy and results."""
