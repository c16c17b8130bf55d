"""The analysis file, and the stages that it drives."""
