"""From a source schema, of any draft and with its mistakes, to the enforced form."""
