# Why a decision was made, in the model's words. Newer decisions may have been made while it was being written.
Decision decision
string text
