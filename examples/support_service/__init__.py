"""A support service with two tenants. Only the model is scripted, so it runs offline.

From the repository's root, the demo:

    PYTHONPATH=generated python -m examples.support_service [DATABASE_URL]

Or, with `langgraph-cli[inmem]` installed, the same agent under LangGraph's server:

    python -m examples.support_service.server &
    cd examples/support_service
    LANGGRAPH_CLI_NO_ANALYTICS=1 LANGGRAPH_NO_VERSION_CHECK=1 langgraph dev --no-browser
"""
