"""Reading tables, and deciding what their columns mean."""
