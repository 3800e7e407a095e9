"""From YAML files to checked builds."""
