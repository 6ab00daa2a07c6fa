<?php
// A page that searches a catalogue and renders it, for "php -S".
final class Catalogue
{
    const WORDS = ['red', 'green', 'tea', 'cup', 'pot', 'large', 'small', 'glass'];

    public static function item(int $id): array
    {
        $words = array_map(fn($n) => self::WORDS[$n % 8], [$id, $id >> 3, $id >> 6]);
        return ['id' => $id, 'title' => implode(' ', $words)];
    }

    public static function score(array $item, array $terms): int
    {
        return count(array_filter($terms, fn($term) => preg_match("/\\b$term/", $item['title'])));
    }

    public static function search(array $terms): array
    {
        $items = array_map(self::item(...), range(0, 199));
        usort($items, fn($a, $b) => self::score($b, $terms) <=> self::score($a, $terms));
        return array_slice($items, 0, 30);
    }
}

$items = Catalogue::search(str_word_count($_GET['q'] ?? '', 1));
foreach ($items as $item) {
    printf("<li>%s</li>\n", htmlspecialchars($item['title']));
}
echo json_encode($items);
