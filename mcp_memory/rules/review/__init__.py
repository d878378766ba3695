"""What probably needs a person's decision. Each judgement is a guess, and changes nothing."""
