"""What the inputs' two forms share: the torch modules in `inputs`, and the loops in `cpu`.

Changing one changes what every trained model's weights mean.
"""

NEVER = 280 * 86_400.0  # seconds: the age of what did not happen, and the most of what did

LOOKS_BACK = (1, 2, 3, 4, 8, 16, 32)
PAUSE = 1799  # seconds: a gap of half an hour ends a session
# Under a logarithm, this is where a decayed count fades into "none". It also absorbs denormals.
FEW = 0.1

WEEK = 168  # hours
SESSION = 3 * 3600  # seconds; younger entries share the event's hour whatever the habit

CIRCLE = 12  # the newest entries whose peers are all compared with each other
LOW_BITS = 2**31 - 1

LIMIT = 5.0  # standard deviations
RECENT = 4  # entries
LARGEST = 1e19  # whose square a float32 holds
# A past value is good to one part in 1e7. No divisor is a smaller share of it than this,
# so that its last bit cannot move a score.
RESOLUTION = 1 / 16

NAMED = 16  # a categorical feature's commonest values, which also get a column each
