poll: council-bot poll
work: council-bot work
web: council-bot web --host 0.0.0.0
