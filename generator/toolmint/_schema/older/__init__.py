"""Makes jsonschema-rs before 0.66, which LangGraph's server needs, judge as 0.66 does."""
