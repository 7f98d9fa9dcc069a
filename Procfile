poll: council-bot poll
work: council-bot work
