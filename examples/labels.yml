# A bicycle shop's intents. `gift_card` has no row in rows.jsonl: the model knows it by its name alone.
book_repair: wants the workshop to fix or service a bicycle
track_order: asks where an order is
return_item: wants to send something back
opening_hours: asks when the shop is open
gift_card:
