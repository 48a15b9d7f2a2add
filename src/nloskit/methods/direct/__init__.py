"""Methods of one pass, each a plan that is made once per geometry."""
