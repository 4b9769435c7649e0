"""The best of `k` options: a multinomial logit on the GP's utility.

An option is a setting in a slot, and its value v is the setting's utility plus the slot's position bias. Option j is
chosen with probability softmax(v)_j = sigmoid(margin_j), where margin_j = v_j - logsumexp(the other values). So the
likelihood of a trial is that of a binary choice at the chosen option's margin, with its lapses, RT and confidence.

The margin depends on the `r` = k - 1 contrasts between the chosen option and the others. Each trial has one Gaussian
site on all of them, so that it counts once and not as r independent pairs.
"""
