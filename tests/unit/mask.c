#include "http/mask.h"

#include "unit.h"

static void assert_masked_as(const char *url, const char *expected)
{
    struct text storage = {0};
    parameter_names hidden = {(const char *[]){"code", "User ID"}, 2};
    struct slice masked = url_mask(slice_of(url), hidden, &storage);
    ASSERT_SLICE(masked, expected);
    text_free(&storage);
}

static const char *const credential_names[] = {
    "api_key",   "API-KEY",       "aPi_KeY",         "apikey",        "key",
    "clientKey", "%61pi%5Fkey",   "access_token",    "token2",        "user%5Bpassword%5D",
    "token[]",   "PHPSESSID",     "X-Amz-Signature", "client_secret", "password_confirmation",
    "sig",       "id_token_hint", "oauth_verifier",  "authCode",      "access_code",
    "code",      "CODE",          "c%6Fde",          "user%20id",
};

TEST_EACH(a_credential_or_a_listed_name_is_masked, credential_names)
{
    struct text url = {0};
    struct text expected = {0};
    text_printf(&url, "/a?x=1&%s=hunter2&y=2", credential_names[_i]);
    text_printf(&expected, "/a?x=1&%s=***&y=2", credential_names[_i]);
    assert_masked_as(text_string(&url), text_string(&expected));
    text_free(&url);
    text_free(&expected);
}

static const char *const ordinary_urls[] = {
    "",
    "/token=1/key",
    "/a;v=1/token=2",
    "/?author=a&keyword=b&monkey=c&MONKEY=d&bypass=e&design=f&tokenizer=g&secretary=h",
    "/?sort_key=a&pageToken=b&token_type=c&zipcode=d&side=e",
    "/?q=token&token&key=&=x&q=key=1",
    "/?q=%&r=%4",
    "https://site.test/@ada?mail=a@b.test",
    "/?next=https://site.test&mail=a@b.test",
    "mailto:ada@site.test",
};

TEST_EACH(an_ordinary_url_is_unchanged, ordinary_urls)
{
    assert_masked_as(ordinary_urls[_i], ordinary_urls[_i]);
}

static const char *const codes[][2] = {
    {"/callback?code=0123456789abcdef&state=x", "/callback?code=***&state=x"},
    {"/?state=CA&code=94110&town=San+Francisco", "/?state=CA&code=94110&town=San+Francisco"},
    {"/?code=0123456789abcdef", "/?code=0123456789abcdef"},
};

TEST_EACH(only_the_code_of_oauth_is_masked_by_default, codes)
{
    struct text storage = {0};
    ASSERT_SLICE(url_mask(slice_of(codes[_i][0]), (parameter_names){0}, &storage), codes[_i][1]);
    text_free(&storage);
}

static const char *const places[][2] = {
    {"/cart;jsessionid=0A1B/item;v=1?x=1", "/cart;jsessionid=***/item;v=1?x=1"},
    {"/cart;jsessionid=0A1B?key=a", "/cart;jsessionid=***?key=***"},
    {"/?a=1;token=x;b=2", "/?a=1;token=***;b=2"},
    {"/?password=a;b?c/d#e=f%26g&b=2", "/?password=***&b=2"},
    {"/?next=/in?token=x&b=2", "/?next=/in?token=***&b=2"},
    {"/?next=%2Fin%3Ftoken%3Dx%26b%3D2", "/?next=%2Fin%3Ftoken%3D***%26b%3D2"},
    {"https://site.test/#access_token=x&b=2", "https://site.test/#access_token=***&b=2"},
    {"https://ada:p@ss@site.test/?key=x", "https://***@site.test/?key=***"},
    {"/?u=https://ada:x@site.test/&b=2", "/?u=https://***@site.test/&b=2"},
    {"/?u=https%3A%2F%2Fada%3Ax%40site.test", "/?u=https%3A%2F%2F***%40site.test"},
    {"/fetch/ftp://ada:x@site.test/", "/fetch/ftp://***@site.test/"},
    {"/a/path/of/several/blocks?to=the-site-at-https://ada:x@site.test/a/path/of/several/"
     "blocks;pw=x",
     "/a/path/of/several/blocks?to=the-site-at-https://***@site.test/a/path/of/several/"
     "blocks;pw=***"},
    {"ada:x@site.test:443", "***@site.test:443"},
    {"token=a/b&c=2", "token=***&c=2"},
};

TEST_EACH(a_credential_is_masked_wherever_a_url_can_hold_it, places)
{
    assert_masked_as(places[_i][0], places[_i][1]);
}

static const char *const headers[][3] = {
    {"authorization", "basic YTpi", "Basic ***"},
    {"Authorization", "sesame open", "***"},
    {"Proxy-Authorization", "Bearer x", "Bearer ***"},
    {"Cookie", "a=1; b=\"x=y\";sesame; c2VzYQ==", "a=***; b=***;***; ***"},
    {"Set-Cookie", "a=1; Path=/", "a=***; Path=/"},
    {"X-Forwarded-Cookies", "a=1", "***"},
    {"X-Auth-Token", "x", "***"},
    {"X-Auth-Token", "", ""},
    {"Link", "<https://a:b@c.test/?key=x>", "<https://***@c.test/?key=***"},
    {"Accept", "text/html;q=0.9", "text/html;q=0.9"},
};

TEST_EACH(a_header_is_masked_by_its_name, headers)
{
    struct text buffer = {0};
    struct slice masked =
        value_mask(slice_of(headers[_i][1]), masking_of_header(slice_of(headers[_i][0])),
                   (parameter_names){0}, &buffer);
    ASSERT_SLICE(masked, headers[_i][2]);
    text_free(&buffer);
}
