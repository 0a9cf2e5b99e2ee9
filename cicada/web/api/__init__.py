"""`/api/v1/`. Answers are not checked against the models, as SQL can write rows that break them."""
