# What `discover` finds in messages.csv, after editing: two intents renamed, and two examples kept for each.
# The messages in this directory are model-written.
track_order:
  examples: [what's the delivery status of my order, my order hasn't arrived yet]
opening_hours:
  examples: [what time do you open on Sunday, what time do you close]
rent_bike:
  examples: [can I rent a bike for the weekend, we want to hire mountain bikes for a week]
return_item:
  examples: [how do I return an item, "the jersey is too small, can I return it"]
book_repair:
  examples: [can I book my bike in for a repair on Tuesday, the brakes on my bike are spongy and need fixing]
gift_card:
  examples: [I'd like to buy a gift card for my brother, can I buy a gift voucher online]
reset_password:
  examples: [I forgot my password, can't log in to my account]
