// shop.js PORT: an Express server that searches a catalogue and answers in JSON.
const express = require("express");

const words = ["red", "green", "tea", "cup", "pot", "large", "small", "glass"];
const catalogue = Array.from({ length: 400 }, (_, id) => ({
  id,
  title: [id, id >> 3, id >> 6].map((n) => words[n % words.length]).join(" "),
  price: (id * 7919) % 1000,
}));

function score(item, terms) {
  return terms.reduce((sum, term) => sum + item.title.includes(term), 0);
}

function search(request, response) {
  const terms = request.query.q.split(/\s+/);
  const found = catalogue.map((item) => ({ item, score: score(item, terms) })).filter((hit) => hit.score > 1);
  response.json(found.sort((a, b) => b.score - a.score || a.item.price - b.item.price).slice(0, 20));
}

process.on("SIGTERM", () => process.exit());
express().get("/search", search).listen(Number(process.argv[2]), "127.0.0.1");
