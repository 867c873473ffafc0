# One keyword for each intent, for the DIR paper's "+key" rows. The paper lists none; these are IntentCapsNet's.
search creative work: search
search screening event: movie
play music: music
get weather: weather
book restaurant: restaurant
add to playlist: playlist
rate book: book
