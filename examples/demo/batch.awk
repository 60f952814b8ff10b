# One day's batch of one feed, as CSV. Each feed has its bad days.
function pick(words,    list) { return list[1 + int(rand() * split(words, list))] }

BEGIN {
    srand(day)
    date = "2026-03-" day
    day += 0
    if (feed == "orders") {
        print "order_id,customer_email,placed_at,amount,currency,quantity"
        rows = 1500 + 25 * day + int(rand() * 400)
        for (row = 1; row <= rows; row++) {
            amount = sprintf("%.2f", (day == 11 && row % 150 == 0 ? -1 : 1) * (5 + rand() * 300))
            currency = day >= 30 && row % 14 == 0 ? "eur" : pick("EUR EUR USD GBP")
            quantity = day == 31 && row % 700 == 0 ? "two" : 1 + int(rand() * 5)
            printf "O-%02d%05d,c%d@example.org,%sT%02d:%02d:00,%s,%s,%s\n",
                day, row, rand() * 9000, date, 8 + rand() * 12, rand() * 60, amount, currency, quantity
        }
    } else if (feed == "fx-rates") {
        print "pair,rate_date,rate"
        count = split("USD 1.08 GBP 0.85 CHF 0.96 JPY 163 SEK 11.4 PLN 4.3", rates)
        for (row = 1; row < count; row += 2)
            printf "EUR%s,%s,%.4f\n", rates[row], date, rates[row + 1] * (0.99 + rand() / 50)
    } else {
        print "sensor,hour,celsius"
        for (row = 0; row < 960; row++)
            printf "S-%02d,%d,%s\n", row / 24, row % 24, rand() < (day % 6 == 0 ? 0.03 : 0.002) ? "" : sprintf("%.1f", 2 + rand() * 5)
    }
}
